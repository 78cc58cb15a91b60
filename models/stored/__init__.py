"""The stored formats, declared apart from the classes so that renaming a name changes no file."""
