"""What people do to a manager: install, register, apply, submit. Nothing here prints."""
