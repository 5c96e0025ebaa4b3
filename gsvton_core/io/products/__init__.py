"""Product lists: directories of photos and spreadsheets."""
