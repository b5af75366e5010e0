"""Sends events to webhooks: `hosts` says where to, `posting` how, and `dispatcher` when."""
