"""From a formula and a frame to arrays. Only this layer touches patsy or cleans data."""
