"""The methods of `Jobs`, one topic a file."""
