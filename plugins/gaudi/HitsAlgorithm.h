#pragma once

#include <calograin/Source.h>

#include <Gaudi/Property.h>
#include <edm4hep/CalorimeterHitCollection.h>
#include <edm4hep/Constants.h>
#include <edm4hep/MCParticleCollection.h>
#include <edm4hep/SimCalorimeterHitCollection.h>
#include <k4FWCore/MetadataUtils.h>
#include <k4FWCore/Transformer.h>
#include <podio/FrameCategories.h>

#include <format>

namespace calograin {

inline constexpr const char* provenanceKey = "calograin__provenance";
inline constexpr const char* geometryKey = "calograin__geometry";

/// An input that the options may give any number of collections, none included.
template <class Collection>
using Several = std::vector<const Collection*>;

template <class EdmHit>
Hit toHit(const EdmHit& hit) {
  return {hit.getCellID(), hit.getEnergy(), hit.getPosition().x, hit.getPosition().y, hit.getPosition().z};
}

/// Of simulated or digitised collections.
inline std::vector<std::vector<Hit>> toHits(const Several<podio::CollectionBase>& collections) {
  std::vector<std::vector<Hit>> lists;
  const auto add = [&](const auto& collection) {
    std::vector<Hit>& list = lists.emplace_back();
    list.reserve(collection.size());
    for (const auto& hit : collection) {
      list.push_back(toHit(hit));
    }
  };
  for (const podio::CollectionBase* collection : collections) {
    if (const auto* digitised = dynamic_cast<const edm4hep::CalorimeterHitCollection*>(collection)) {
      add(*digitised);
    } else if (const auto* simulated = dynamic_cast<const edm4hep::SimCalorimeterHitCollection*>(collection)) {
      add(*simulated);
    } else {
      throw std::runtime_error(std::format("Hits names a {}, not calorimeter hits.", collection->getTypeName()));
    }
  }
  return lists;
}

inline std::vector<Primary> toPrimaries(const Several<edm4hep::MCParticleCollection>& collections) {
  std::vector<Primary> primaries;
  for (const edm4hep::MCParticleCollection* collection : collections) {
    for (const auto& particle : *collection) {
      if (particle.getGeneratorStatus() == 1) {
        const auto &vertex = particle.getVertex(), &momentum = particle.getMomentum();
        primaries.push_back({particle.getPDG(), {vertex.x, vertex.y, vertex.z}, {momentum.x, momentum.y, momentum.z}});
      }
    }
  }
  return primaries;
}

/// A k4FWCore transformer with an input "Hits", whose metadata it checks at start-up.
template <class Transformer>
class HitsAlgorithm : public Transformer {
public:
  using Transformer::Transformer;

  StatusCode initialize() final {
    return Transformer::initialize().andThen([this] {
      try {
        prepare(sources(), m_allowed.value());
        return StatusCode::SUCCESS;
      } catch (const std::exception& failure) {
        this->error() << failure.what() << endmsg;
        return StatusCode::FAILURE;
      }
    });
  }

protected:
  /// Throws to stop the job.
  virtual void prepare(std::vector<Source> sources, const Allowed& allowed) = 0;

  /// Throws unless an output has as many names as an input. One that is `optional` may also have none.
  void requireOneEach(const char* input, const char* output, bool optional = false) const {
    const std::size_t given = this->inputLocations(input).size(), named = this->outputLocations(output).size();
    if (named != given && !(optional && named == 0)) {
      throw std::runtime_error(
          std::format("{} has {} collections and {} has {}. Give a name for each.", input, given, output, named));
    }
  }

private:
  std::vector<Source> sources() const {
    const auto text = [this](const std::string& key) {
      return k4FWCore::getParameter<std::string>(key, this).value_or("");
    };
    std::vector<Source> result;
    for (const std::string& name : this->inputLocations("Hits")) {
      std::string encoding = text(podio::collMetadataParamName(name, edm4hep::labels::CellIDEncoding));
      if (const auto given = m_encodings.value().find(name); encoding.empty() && given != m_encodings.value().end()) {
        encoding = given->second;
      }
      if (encoding.empty()) {
        this->warning() << "The metadata has no encoding for " << name
                        << ". Either that collection is missing, or its encoding belongs in Encodings." << endmsg;
      }
      result.push_back({name, encoding, text(provenanceKey), text(geometryKey)});
    }
    return result;
  }

  Gaudi::Property<std::map<std::string, std::string>> m_encodings{
      this, "Encodings", {}, "The cell-ID encoding of each hit collection that has none in the metadata at start-up"};
  Gaudi::Property<Allowed> m_allowed{this, "Allow", {}, "The checks that may fail without stopping the job"};
};

/// One that runs models.
template <class Transformer>
class EstimatorAlgorithm : public HitsAlgorithm<Transformer> {
public:
  using HitsAlgorithm<Transformer>::HitsAlgorithm;

protected:
  std::vector<Source> declared(std::vector<Source> sources) const {
    for (Source& source : sources) {
      source.merged = m_merged;
    }
    return sources;
  }

  /// Model, and then Models.
  std::vector<std::string> models() const {
    std::vector<std::string> names = m_models;
    if (!m_model.empty()) {
      names.insert(names.begin(), m_model);
    }
    return names;
  }

private:
  Gaudi::Property<std::string> m_model{this, "Model", "", "A calograin ONNX file, or a shipped model's name"};
  Gaudi::Property<std::vector<std::string>> m_models{
      this, "Models", {}, "A model for each task, and for existing clusters also for each particle type and region"};
  Gaudi::Property<bool> m_merged{this, "Merged", false, "The hits already have the model's cells and digitisation"};
};

} // namespace calograin
