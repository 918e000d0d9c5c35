// ROOT cannot inline a header with #pragma once into a dictionary.
#ifndef CALOGRAIN_EDM_TYPES_H
#define CALOGRAIN_EDM_TYPES_H

// The on-disk structs of EDM4hep schema 6 and podio 1.7: the real ones where CMake found them, and otherwise
// structs of the same names and members, which ROOT streams identically.

#ifdef CALOGRAIN_REAL_EDM4HEP

#include <edm4hep/CaloHitContributionData.h>
#include <edm4hep/CalorimeterHitData.h>
#include <edm4hep/ClusterData.h>
#include <edm4hep/EventHeaderData.h>
#include <edm4hep/MCParticleData.h>
#include <edm4hep/ReconstructedParticleData.h>
#include <edm4hep/SimCalorimeterHitData.h>
#include <edm4hep/SimTrackerHitData.h>
#include <podio/ObjectID.h>
#include <podio/detail/LinkFwd.h>
#include <podio/podioVersion.h>
#include <podio/utilities/RootHelpers.h>

#else

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace podio {

struct ObjectID {
  int index{};
  std::uint32_t collectionID{};
};

struct LinkData {
  float weight{};
};

namespace version {
  struct Version {
    std::uint16_t major{}, minor{}, patch{};
  };
} // namespace version

namespace root_utils {
  struct CollectionWriteInfo {
    std::uint32_t collectionID{};
    std::string dataType{};
    bool isSubset{};
    unsigned int schemaVersion{};
    std::string name{};
    std::string storageType{};
  };
} // namespace root_utils

} // namespace podio

namespace edm4hep {

struct Vector3f {
  float x{}, y{}, z{};
};

struct Vector3d {
  double x{}, y{}, z{};
};

struct CovMatrix3f {
  std::array<float, 6> values{};
};

struct CovMatrix4f {
  std::array<float, 10> values{};
};

struct EventHeaderData {
  std::uint64_t eventNumber{};
  std::uint32_t runNumber{};
  std::uint64_t timeStamp{};
  double weight{};
  unsigned int weights_begin{}, weights_end{};
};

struct MCParticleData {
  std::int32_t PDG{}, generatorStatus{}, simulatorStatus{};
  float charge{}, time{};
  double mass{};
  Vector3d vertex{}, endpoint{}, momentum{}, momentumAtEndpoint{};
  std::int32_t helicity{};
  unsigned int parents_begin{}, parents_end{}, daughters_begin{}, daughters_end{};
};

struct SimCalorimeterHitData {
  std::uint64_t cellID{};
  float energy{};
  Vector3f position{};
  unsigned int contributions_begin{}, contributions_end{};
};

struct CaloHitContributionData {
  std::int32_t PDG{};
  float energy{}, time{};
  Vector3f stepPosition{};
  float stepLength{};
};

struct SimTrackerHitData {
  std::uint64_t cellID{};
  float eDep{}, time{}, pathLength{};
  std::int32_t quality{};
  Vector3d position{};
  Vector3f momentum{};
};

struct CalorimeterHitData {
  std::uint64_t cellID{};
  float energy{}, energyError{}, time{};
  Vector3f position{};
  std::int32_t type{};
};

struct ClusterData {
  std::int32_t type{};
  float energy{}, energyError{};
  Vector3f position{};
  CovMatrix3f positionError{};
  float iTheta{}, iPhi{};
  Vector3f directionError{};
  unsigned int shapeParameters_begin{}, shapeParameters_end{};
  unsigned int subdetectorEnergies_begin{}, subdetectorEnergies_end{};
  unsigned int clusters_begin{}, clusters_end{}, hits_begin{}, hits_end{};
};

struct ReconstructedParticleData {
  std::int32_t PDG{};
  float energy{};
  Vector3f momentum{}, referencePoint{};
  float charge{}, mass{}, goodnessOfPID{};
  CovMatrix4f covMatrix{};
  unsigned int clusters_begin{}, clusters_end{}, tracks_begin{}, tracks_end{}, particles_begin{}, particles_end{};
};

} // namespace edm4hep

namespace calograin {

/// Instantiates the containers that the dictionary must cover.
struct DictionaryContainers {
  std::vector<podio::ObjectID> ids;
  std::vector<podio::LinkData> links;
  std::vector<podio::root_utils::CollectionWriteInfo> collections;
  std::vector<edm4hep::EventHeaderData> headers;
  std::vector<edm4hep::MCParticleData> particles;
  std::vector<edm4hep::SimCalorimeterHitData> simulatedHits;
  std::vector<edm4hep::CaloHitContributionData> contributions;
  std::vector<edm4hep::CalorimeterHitData> hits;
  std::vector<edm4hep::ClusterData> clusters;
  std::vector<edm4hep::SimTrackerHitData> trackerHits;
  std::vector<edm4hep::ReconstructedParticleData> reconstructedParticles;
  std::vector<std::vector<int>> ints;
  std::vector<std::vector<float>> floats;
  std::vector<std::vector<double>> doubles;
  std::vector<std::vector<std::string>> strings;
};

} // namespace calograin

#endif
#endif
