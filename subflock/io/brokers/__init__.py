"""Kafka and Pub/Sub, through their own Python clients."""
