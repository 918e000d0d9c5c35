gaudi_add_module(CalograinGaudi SOURCES CalograinRecalibrate.cpp CalograinSingleCluster.cpp
                 LINK Gaudi::GaudiKernel k4FWCore::k4FWCore EDM4HEP::edm4hep CalograinInference)

install(TARGETS CalograinGaudi LIBRARY DESTINATION lib)
install(DIRECTORY options DESTINATION share/calograin)
