"""results.csv and the statistics over it. Nothing here draws."""
