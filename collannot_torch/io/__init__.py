"""What meets the outside: our folders, safely written files, safely shown text, and progress. Needs no torch."""
