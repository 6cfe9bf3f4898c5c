"""The sentences that the learnt checker is fitted on."""
