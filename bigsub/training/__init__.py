"""Making a model match its data: settings, the resume loop, publishing, jobs and the gate."""
