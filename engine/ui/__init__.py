"""The server's half of js/: the chart, its preview, and progress."""
