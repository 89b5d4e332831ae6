"""Notifications: mail, chat, SMS and webhooks, through Apprise."""
