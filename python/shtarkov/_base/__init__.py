"""What every other folder uses: errors, results, argument checks and the native module."""
