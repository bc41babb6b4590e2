"""From a formula and a frame to arrays. Only this layer uses patsy or cleans data."""
