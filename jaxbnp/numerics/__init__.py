"""Random draws, special functions and linear algebra that stay accurate in float32."""
