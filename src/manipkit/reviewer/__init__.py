"""Reviews anyone's Gymnasium env. Each check is a function of a `Subject`."""
