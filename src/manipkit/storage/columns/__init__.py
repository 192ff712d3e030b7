"""What an episode looks like as the rows of each layout. Recording writes these, and replay checks them."""
