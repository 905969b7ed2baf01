# Written by tools/cmake_lists.py.
slicerMacroBuildScriptedModule(
  NAME BSGIUltrasound
  SCRIPTS
    BSGIUltrasound.py
    BSGIUltrasoundLib/__init__.py
    BSGIUltrasoundLib/self_test.py
  RESOURCES
    Resources/Icons/BSGIUltrasound.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT BSGIUltrasound.py)
endif()
