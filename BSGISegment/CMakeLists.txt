# Written by tools/cmake_lists.py.
slicerMacroBuildScriptedModule(
  NAME BSGISegment
  SCRIPTS
    BSGISegment.py
    BSGISegmentEffect/BSGILesionEffect.py
    BSGISegmentLib/__init__.py
    BSGISegmentLib/aids.py
    BSGISegmentLib/applying.py
    BSGISegmentLib/effect_options.py
    BSGISegmentLib/entry_sections.py
    BSGISegmentLib/export_section.py
    BSGISegmentLib/lesion_tool.py
    BSGISegmentLib/logic.py
    BSGISegmentLib/measure_section.py
    BSGISegmentLib/outline_section.py
    BSGISegmentLib/overlay.py
    BSGISegmentLib/plane.py
    BSGISegmentLib/results.py
    BSGISegmentLib/search.py
    BSGISegmentLib/self_test.py
  RESOURCES
    Resources/Icons/BSGISegment.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT BSGISegment.py)
endif()
