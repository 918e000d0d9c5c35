<lccdd>
  <info name="trial"/>
  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>
  <define>
    <constant name="world_x" value="3*m"/><constant name="world_y" value="3*m"/><constant name="world_z" value="3*m"/>
  </define>
  <readouts>
    <readout name="Z">
      <segmentation type="CylindricalGridPhiZ" grid_size_phi="10*deg" offset_phi="5*deg" grid_size_z="20*mm" offset_z="10*mm" radius="104*mm"/>
      <id>system:8,barrel:3,layer:8,phi:32:16,z:-16</id>
    </readout>
    <readout name="Eta">
      <segmentation type="GridPhiEta" phi_bins="32" grid_size_eta="0.1"/>
      <id>system:8,barrel:3,layer:8,eta:32:-16,phi:-16</id>
    </readout>
    <readout name="Space">
      <segmentation type="GridRPhiEta" phi_bins="16" offset_phi="-pi+pi/16" grid_size_eta="0.2" grid_size_r="5*mm" offset_r="2.5*mm"/>
      <id>system:8,barrel:3,layer:8,r:8,eta:32:-16,phi:16</id>
    </readout>
    <readout name="Staves">
      <segmentation type="ProjectiveCylinder" theta_bins="60" offset_theta="1.5*deg" phi_bins="72" offset_phi="2.5*deg"/>
      <id>system:8,barrel:3,module:4,layer:8,slice:5,theta:32:16,phi:-16</id>
    </readout>
    <readout name="Polar">
      <segmentation type="PolarGridRPhi" grid_size_r="10*mm" offset_r="5*mm" grid_size_phi="10*deg" offset_phi="5*deg"/>
      <id>system:8,barrel:3,layer:8,slice:8,r:32:16,phi:-16</id>
    </readout>
    <readout name="Discs">
      <segmentation type="GridPhiEta" phi_bins="32" offset_phi="pi/32" grid_size_eta="0.1"/>
      <id>system:8,barrel:3,layer:8,slice:8,eta:32:-16,phi:-16</id>
    </readout>
  </readouts>
  <detectors>
    <!-- This driver's tubes reach twice as far as outer_z. -->
    <detector id="1" name="Z" type="DD4hep_CylindricalBarrelCalorimeter" readout="Z">
      <dimensions inner_r="100*mm" outer_z="100*mm"/>
      <layer repeat="2">
        <slice material="Lead" thickness="3*mm"/>
        <slice material="Silicon" thickness="2*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="2" name="Eta" type="DD4hep_CylindricalBarrelCalorimeter" readout="Eta">
      <dimensions inner_r="120*mm" outer_z="100*mm"/>
      <layer repeat="2">
        <slice material="Lead" thickness="3*mm"/>
        <slice material="Silicon" thickness="2*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="3" name="Space" type="DD4hep_CylindricalBarrelCalorimeter" readout="Space">
      <dimensions inner_r="140*mm" outer_z="100*mm"/>
      <layer repeat="1">
        <slice material="Silicon" thickness="15*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="4" name="Staves" type="DD4hep_PolyhedraBarrelCalorimeter2" readout="Staves" gap="0*mm">
      <dimensions numsides="4" rmin="200*mm" z="400*mm"/>
      <staves vis=""/>
      <layer repeat="2">
        <slice material="Lead" thickness="3*mm"/>
        <slice material="Silicon" thickness="2*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="5" name="Polar" type="DD4hep_PolyhedraEndcapCalorimeter2" readout="Polar">
      <dimensions numsides="6" rmin="60*mm" rmax="200*mm" zmin="220*mm"/>
      <layer repeat="2">
        <slice material="Lead" thickness="3*mm"/>
        <slice material="Silicon" thickness="2*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="6" name="Discs" type="DD4hep_CylindricalEndcapCalorimeter" reflect="true" readout="Discs">
      <dimensions inner_r="60*mm" outer_r="200*mm" inner_z="250*mm"/>
      <layer repeat="2">
        <slice material="Lead" thickness="3*mm"/>
        <slice material="Silicon" thickness="2*mm" sensitive="yes"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
