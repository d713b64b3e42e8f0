"""Views: indexes that live where their documents do, fed by the store's change sequence."""
