"""Users' own data: folders, tables, arrays and lists of classes."""
