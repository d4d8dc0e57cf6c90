"""Check a proof in exact arithmetic. Nothing here is shared with the search for one."""
