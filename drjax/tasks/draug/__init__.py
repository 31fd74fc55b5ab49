"""The task `draug`: tune a diffusion model, and make synthetic photographs."""
