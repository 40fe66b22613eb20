"""Other people's frameworks, run unedited as commands."""
