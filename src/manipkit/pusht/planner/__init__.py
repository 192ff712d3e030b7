"""The scripted Push-T expert."""
