"""Finding songs: by a query, by their sound, as copies of each other, and as playlists."""
