"""What the owner says of their songs, and the model that is learnt from it."""
