"""The Gymnasium envs of any task: a single one, and a natively batched one."""
