<lcgdict>
  <class pattern="edm4hep::*" ClassVersion="6"/>
  <class pattern="std::vector<edm4hep::*>" ClassVersion="6"/>
  <class pattern="podio::*"/>
  <class pattern="std::vector<podio::*>"/>
  <class name="std::vector<std::vector<int>>"/>
  <class name="std::vector<std::vector<float>>"/>
  <class name="std::vector<std::vector<double>>"/>
  <class name="std::vector<std::vector<std::string>>"/>
</lcgdict>
