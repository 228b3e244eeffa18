"""Export notebooks to a PDF report and a hand-in archive."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent


class ReportError(Exception):
    """An error in the user's input or installation. The message gives its location, cause and remedy."""
