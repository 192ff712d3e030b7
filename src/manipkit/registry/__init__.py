"""Which tasks there are. Nothing here imports a task, so that `import manipkit` stays cheap."""
