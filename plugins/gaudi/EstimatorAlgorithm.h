#pragma once

#include <calograin/Estimator.h>

#include <Gaudi/Property.h>
#include <edm4hep/Constants.h>
#include <k4FWCore/MetadataUtils.h>
#include <k4FWCore/Transformer.h>
#include <podio/FrameCategories.h>

#include <optional>

namespace calograin {

template <class EdmHit>
Hit toHit(const EdmHit& hit) {
  return {hit.getCellID(), hit.getEnergy(), hit.getPosition().x, hit.getPosition().y, hit.getPosition().z};
}

/// A transformer with a model, which it checks against its input "Hits" at start-up.
template <class Signature>
class EstimatorAlgorithm : public k4FWCore::Transformer<Signature> {
public:
  using k4FWCore::Transformer<Signature>::Transformer;

  StatusCode initialize() override {
    return k4FWCore::Transformer<Signature>::initialize().andThen([this] {
      try {
        m_estimator.emplace(m_model.value(), sources());
        return StatusCode::SUCCESS;
      } catch (const std::exception& failure) {
        this->error() << failure.what() << endmsg;
        return StatusCode::FAILURE;
      }
    });
  }

protected:
  Estimate estimate(std::span<const std::vector<Hit>> hits) const { return (*m_estimator)(hits); }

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
      result.push_back({name, encoding, text("calograin__provenance"), text("calograin__geometry"), m_merged});
    }
    return result;
  }

  Gaudi::Property<std::string> m_model{this, "Model", "", "A calograin ONNX file"};
  Gaudi::Property<std::map<std::string, std::string>> m_encodings{
      this, "Encodings", {}, "The cell-ID encoding of each hit collection that has none in the metadata at start-up"};
  Gaudi::Property<bool> m_merged{this, "Merged", false, "The hits already have the model's cells and digitisation"};

  std::optional<Estimator> m_estimator;
};

} // namespace calograin
