"""One module per topic. Each has `run(bench)`, which times us and a peer side by side and yields rows."""
