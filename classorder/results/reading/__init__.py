"""From files of results and experiments' folders to the runs that a report is about."""
