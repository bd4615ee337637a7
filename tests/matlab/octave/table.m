classdef table
    % TABLE Just enough of MATLAB's class: table(COLUMN, ..., 'VariableNames', NAMES), and T.NAME.

    properties (Access = private)
        Fields
    end

    methods

        function T = table(varargin)
            assert(strcmp(varargin{end - 1}, 'VariableNames'));
            T.Fields = cell2struct(varargin(1:end - 2), varargin{end}, 2);
            T.Fields.Properties.VariableNames = varargin{end};
        end

        function value = subsref(T, index)
            value = subsref(T.Fields, index);
        end

    end
end
