"""Files as users name and share them: paths, JSON, and what must stay private."""
