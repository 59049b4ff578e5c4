"""Bytes: folders and Hub repos behind one interface. The Hub's client is imported only when a repo is opened."""

from datasets4d.io.access import PINNED, Access, Location, Root, Token
from datasets4d.io.files import File
from datasets4d.io.folder import Folder
from datasets4d.io.source import Source

__all__ = ["PINNED", "Access", "File", "Folder", "Location", "Root", "Source", "Token"]
