"""Lay the site out as the repository is, so that the README is its home page and one link works in both places."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

_LINK = re.compile(r"\]\(([^)#:\s]+)[^)]*\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).resolve().parent
    own = [file for file in files if file.src_dir == config.docs_dir]  # the rest are the theme's
    for file in own:
        files.remove(file)

    def add(path: Path, inclusion: InclusionLevel) -> None:
        name = path.relative_to(root).as_posix()
        if name not in files.src_uris:
            files.append(File(name, str(root), config.site_dir, config.use_directory_urls, inclusion=inclusion))

    for name in ("README.md", "CHANGELOG.md"):
        add(root / name, InclusionLevel.INCLUDED)
    for file in own:
        if not file.inclusion.is_excluded():
            add(root / "docs" / file.src_uri, file.inclusion)
    # Other files that a page links to, such as notebooks, come along. MkDocs reports a link to one that is missing.
    for page in list(files.documentation_pages()):
        for target in _LINK.findall(page.content_string):
            path = (root / page.src_uri).parent.joinpath(target).resolve()
            if path.is_file() and path.is_relative_to(root):
                add(path, InclusionLevel.NOT_IN_NAV)
    return files
