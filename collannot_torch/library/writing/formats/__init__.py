"""The tags of each kind of file, edited byte for byte: whatever is not asked to change is copied as it is."""
