"""Arrays in, arrays out. Nothing here knows of pandas, patsy or statsmodels."""
