"""The task `adapt`: grade a stream of photographs with an adapter."""
