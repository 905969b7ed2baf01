cmake_minimum_required(VERSION 3.28.0 FATAL_ERROR)

project(BSGI)

set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerBSGI#readme")
set(EXTENSION_CONTRIBUTORS "The BSGI contributors")
set(EXTENSION_DESCRIPTION "Scores breast gamma-camera and MRI studies with heatmaps, outlines lesions, and predicts receptor status or ultrasound BI-RADS category from their texture. For research use.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerBSGI/main/Resources/BSGI.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerBSGI/main/Resources/Screenshots/detect.png https://raw.githubusercontent.com/OWNER/SlicerBSGI/main/Resources/Screenshots/segment.png https://raw.githubusercontent.com/OWNER/SlicerBSGI/main/Resources/Screenshots/receptor.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(BSGICore)
add_subdirectory(BSGIDetect)
add_subdirectory(BSGISegment)
add_subdirectory(BSGIReceptor)
add_subdirectory(BSGIUltrasound)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
