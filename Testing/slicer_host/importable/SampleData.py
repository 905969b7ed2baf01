"""The registry of the Sample Data module, for sources that bring their own downloader."""

from types import SimpleNamespace

import slicer


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        *, category, sampleName, uris, fileNames, nodeNames=None, customDownloader, thumbnailFileName=None
    ):
        assert isinstance(uris, str | list | tuple), "Slicer needs `uris` even where nothing is downloaded"
        source = SimpleNamespace(
            sampleName=sampleName, customDownloader=customDownloader, thumbnailFileName=thumbnailFileName
        )
        vars(slicer.modules).setdefault("sampleDataSources", {}).setdefault(category, []).append(source)
