"""The hub package."""
