<?xml version="1.0" encoding="UTF-8"?>
<lccdd>
  <info name="siw" title="SiW ECAL prototype" author="calograin" url="" status="prototype" version="1">
    <comment>The ultra-segmented SiW ECAL of arXiv:2604.27853. The beam hits the centre of a 5 mm cell.</comment>
  </info>
  <includes>
    <gdmlFile ref="elements.xml"/>
    <gdmlFile ref="materials.xml"/>
  </includes>

  <define>
    <constant name="layers" value="120"/>
    <constant name="width" value="200*mm"/>
    <constant name="cell_size" value="1*mm"/>
    <constant name="absorber_material" value="Tungsten" type="string"/>
    <constant name="absorber_thickness" value="0.7*mm"/>
    <constant name="support_material" value="CarbonFibre" type="string"/>
    <constant name="support_thickness" value="1.5*mm"/>
    <constant name="cathode_material" value="Copper" type="string"/>
    <constant name="cathode_thickness" value="0.1*mm"/>
    <constant name="glue_material" value="Air" type="string"/>
    <constant name="glue_thickness" value="0.1*mm"/>
    <constant name="sensor_material" value="Silicon" type="string"/>
    <constant name="sensor_thickness" value="0.75*mm"/>
    <constant name="board_material" value="PCB" type="string"/>
    <constant name="board_thickness" value="1.7*mm"/>

    <constant name="beam_x" value="2.5*mm"/>
    <constant name="beam_y" value="2.5*mm"/>
    <constant name="front" value="10*mm"/>

    <constant name="world_x" value="width"/>
    <constant name="world_y" value="width"/>
    <constant name="world_z" value="2*front + layers*(absorber_thickness + support_thickness + 2*cathode_thickness + 2*glue_thickness + sensor_thickness + board_thickness)"/>
    <!-- Stock ddsim keeps the truth of particles made in this region, which ends before the calorimeter. -->
    <constant name="tracker_region_zmax" value="front/2"/>
    <constant name="tracker_region_rmax" value="width/2"/>
  </define>

  <readouts>
    <readout name="EcalHits">
      <!-- The offset puts a cell edge at zero. -->
      <segmentation type="CartesianGridXY" grid_size_x="cell_size" grid_size_y="cell_size"
                    offset_x="cell_size/2" offset_y="cell_size/2"/>
      <id>system:8,layer:12,x:32:-16,y:-16</id>
    </readout>
  </readouts>

  <detectors>
    <detector id="1" name="Ecal" type="calograin_LayeredStack" readout="EcalHits">
      <dimensions x="width" y="width" zmin="front"/>
      <layer repeat="layers">
        <slice material="absorber_material" thickness="absorber_thickness"/>
        <slice material="support_material" thickness="support_thickness"/>
        <slice material="cathode_material" thickness="cathode_thickness"/>
        <slice material="glue_material" thickness="glue_thickness"/>
        <slice material="sensor_material" thickness="sensor_thickness" sensitive="yes"/>
        <slice material="glue_material" thickness="glue_thickness"/>
        <slice material="cathode_material" thickness="cathode_thickness"/>
        <slice material="board_material" thickness="board_thickness"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
