"""Build and score the learnt tempo, beats and key."""
