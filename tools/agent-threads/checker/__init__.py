"""An explicit-state model checker: the real `threads.machine`, in a modelled host and environment."""
