"""The registry of the Sample Data module, for sources that bring their own downloader."""

from types import SimpleNamespace

import slicer


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        *, category, sampleName, uris=None, fileNames=None, nodeNames=None, customDownloader, thumbnailFileName=None
    ):
        source = SimpleNamespace(
            sampleName=sampleName, customDownloader=customDownloader, thumbnailFileName=thumbnailFileName
        )
        vars(slicer.modules).setdefault("sampleDataSources", {}).setdefault(category, []).append(source)
