# With a Python that lacks dbm.gnu, such as conda-forge's, Gaudi writes its database as three files, and then fails to
# install the one that it expects.
set(database ${CMAKE_BINARY_DIR}/${PROJECT_NAME}.confdb2)
install(CODE "file(TOUCH \"${database}\")")
install(FILES ${database}.dat ${database}.dir DESTINATION lib OPTIONAL)

gaudi_add_module(CalograinGaudi SOURCES CalograinMerge.cpp CalograinRecalibrate.cpp CalograinSingleCluster.cpp Copies.cpp
                 LINK Gaudi::GaudiKernel k4FWCore::k4FWCore EDM4HEP::edm4hep CalograinInference)

install(TARGETS CalograinGaudi LIBRARY DESTINATION lib)
install(FILES CalograinJob.py DESTINATION python)
install(DIRECTORY options DESTINATION share/calograin)
