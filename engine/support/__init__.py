"""What any part needs: errors, files, the cache and processes."""
