"""What a design is judged on. Each kind of task is one module here, or one small folder."""
